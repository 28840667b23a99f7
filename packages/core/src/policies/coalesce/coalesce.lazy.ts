// Loaded with the first coalesced method.
export { CoalesceInterceptor } from './coalesce.interceptor.js';
