import { ResilienceService } from 'nestjs-breakwater';
import { startPacedApp } from './paced-app.js';

const [storeUrl, endpointUrl, perSecond] = process.argv.slice(2) as [string, string, string];
const app = await startPacedApp(storeUrl, endpointUrl, Number(perSecond), true);
let refusals = 0;
app.get(ResilienceService).events$.subscribe(({ type }) => (refusals += type === 'rejected' ? 1 : 0));
process.on('message', () => process.send?.(refusals));
process.on('disconnect', () => process.exit());
process.send?.('working');
