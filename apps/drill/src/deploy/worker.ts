import { startRelease } from './release.js';

const [release, redisUrl, databasePort] = process.argv.slice(2) as [string, string, string];
await startRelease(Number(release), redisUrl, Number(databasePort), true);
process.on('disconnect', () => process.exit());
process.send?.('working');
