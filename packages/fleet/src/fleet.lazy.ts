// Loaded only by an app that has a store.
export { Heartbeat } from './heartbeat.js';
export { MemberList } from './member-list.js';
