// Apollo requires the main entry, and Jest on Node 24 takes an import of that same file for a cycle.
// This entry is another file, so a user's tests still load once we are added.
export { LRUCache } from 'lru-cache/raw';
