export { ClientProtection } from './client-protection.js';
