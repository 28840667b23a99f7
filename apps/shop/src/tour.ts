import { playTour } from './tour/play-tour.js';

await playTour(console.log);
