import { startChargingApp } from './charging-app.js';

const [storeUrl, dependencyUrl] = process.argv.slice(2) as [string, string];
await startChargingApp(storeUrl, dependencyUrl, true);
process.on('disconnect', () => process.exit());
process.send?.('working');
