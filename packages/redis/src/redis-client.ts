/** An ioredis `Redis` or `Cluster`. */
export interface RedisClient {
  defineCommand(name: string, definition: { lua: string; numberOfKeys: number }): void;
}
