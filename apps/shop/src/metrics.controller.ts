import { Controller, Get, Header } from '@nestjs/common';
import { Priority } from 'nestjs-breakwater';
import { register } from 'prom-client';

@Controller('metrics')
export class MetricsController {
  @Get()
  @Priority('critical')
  @Header('content-type', register.contentType)
  metrics(): Promise<string> {
    return register.metrics();
  }
}
