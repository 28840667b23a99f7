// Loaded with the first rate limit.
export { Limit } from './limit.js';
export { RateLimitInterceptor } from './rate-limit.interceptor.js';
