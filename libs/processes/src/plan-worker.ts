// A worker for a three-step plan. Its arguments are the URLs of the queue and of a dependency.
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ResilienceModule } from 'nestjs-breakwater';
import { createFetch } from 'nestjs-breakwater/http';
import { bullJobs } from 'nestjs-breakwater/jobs';
import { postgresJobs } from 'nestjs-breakwater/postgres';
import { type Plan, Tool, ToolExecutor, ToolsModule } from 'nestjs-breakwater/tools';

const [connection, baseUrl] = process.argv.slice(2) as [string, string];

class Client {
  @Tool('write')
  async write(path: string): Promise<string> {
    await (await createFetch({ baseUrl })(path, { method: 'POST' })).text();
    return path;
  }

  @Tool('repeatable', { idempotent: true })
  async repeatable(path: string): Promise<string> {
    return this.write(path);
  }
}

const order = (middleTool: string): Plan => ({
  steps: {
    first: { tool: 'write', input: '/first' },
    second: { tool: middleTool, needs: ['first'], input: '/second' },
    third: { tool: 'write', needs: ['second'], input: ({ first }) => `${String(first)}/third` },
  },
});

const jobs = (connection.startsWith('postgres:') ? postgresJobs : bullJobs)({
  connection,
  prefix: 'test',
  lockDuration: '1s',
});
@Module({
  imports: [ResilienceModule.forRoot({ jobs }), ToolsModule.register({ plans: { order } })],
  providers: [Client],
})
class AppModule {}

const app = await NestFactory.createApplicationContext(AppModule, { logger: false });
process.on(
  'message',
  (middleTool: string) => void app.get(ToolExecutor).submitPlan('order', middleTool, { ticket: 'order-1' }),
);
process.send?.('working');
