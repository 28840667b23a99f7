import { type Role, startPayments } from './payments.js';

const [role, storeUrl, databaseUrl] = process.argv.slice(2) as [Role, string, string];
const app = await startPayments(role, storeUrl, databaseUrl);
process.on('disconnect', () => process.exit());
process.send?.(await app.getUrl());
