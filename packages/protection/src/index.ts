export type { ProtectClientsOptions } from './options/protection.options.js';
