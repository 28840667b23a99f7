// Loaded with the first hedged method.
export { HedgeInterceptor } from './hedge.interceptor.js';
export { Hedging } from './hedging.js';
