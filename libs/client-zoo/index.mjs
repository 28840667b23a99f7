import { brokerClients } from './brokers.mjs';
import { httpClients } from './http.mjs';
import { mailClients } from './mail.mjs';
import { mongodbClients } from './mongodb.mjs';
import { redisClients } from './redis.mjs';
import { sqlClients } from './sql.mjs';
import { unwatchedClients } from './unwatched.mjs';

/** Each group has the names of its clients, and `start(atEnd, shared)`, which gives them by name. */
export const GROUPS = [
  httpClients,
  sqlClients,
  redisClients,
  mongodbClients,
  mailClients,
  brokerClients,
  unwatchedClients,
];

/** These add a way to write. Another entry has their client's failures, or no watcher knows it. */
export const ONLY_WRITE =
  /^(fetch [A-Z]|ioredis MULTI|BullMQ|Mongoose 8's|ClientProxy\.emit|an open socket|mqtt|a file|.*child process)/;
