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
