import { AppModule } from './app.module.js';
import { exercise } from './exercise.js';

await exercise(AppModule);
