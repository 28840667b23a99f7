import { type Role, startPayments } from './payments.js';

const [role, redisUrl, databasePort] = process.argv.slice(2) as [Role, string, string];
const app = await startPayments(role, redisUrl, Number(databasePort));
process.on('disconnect', () => process.exit());
process.send?.(await app.getUrl());
