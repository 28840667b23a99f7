import { NestFactory } from '@nestjs/core';
import { startTraffic } from './demo/traffic.js';
import { ShopModule } from './shop.module.js';

const shop = ShopModule.register({ sheds: process.env.SHEDDING !== 'off' });
const app = await NestFactory.create(shop, { logger: ['error', 'warn'] });
await app.listen(process.env.PORT ?? 3000, '127.0.0.1');
const url = await app.getUrl();
// A drill that started the shop needs its address, and sends its own traffic.
if (process.send) process.send(url);
else startTraffic(url);

const checkout = (order: object): string =>
  `curl -i ${url}/checkout -H 'content-type: application/json' -d '${JSON.stringify(order)}'`;

console.log(`The shop is at ${url}. Stop it with Ctrl+C.

Watch ${url}/breakwater, and break things at ${url}/demo. Or try:

  curl -i ${url}/products/kettle
  curl -i ${url}/products/kettle/recommendations
  ${checkout({ sku: 'kettle', quantity: 1, card: 'good' })}
  ${checkout({ sku: 'kettle', quantity: 1, card: 'declined' })}
  ${checkout({ sku: 'kettle', quantity: 0 })}
  curl -i ${url}/demo/bug

Then make payments, inventory, recommendations or mail flaky, slow, dead or healthy, and try again:

  curl -X POST ${url}/demo/inventory/flaky
`);
