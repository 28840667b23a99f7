import { startChargingApp } from './charging-app.js';

const [redisUrl, dependencyUrl] = process.argv.slice(2) as [string, string];
await startChargingApp(redisUrl, dependencyUrl, true);
process.on('disconnect', () => process.exit());
process.send?.('working');
