import { startRelease } from './release.js';

const [release, storeUrl, databaseUrl] = process.argv.slice(2) as [string, string, string];
await startRelease(Number(release), storeUrl, databaseUrl, true);
process.on('disconnect', () => process.exit());
process.send?.('working');
