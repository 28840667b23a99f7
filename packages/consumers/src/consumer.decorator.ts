import { UseInterceptors } from '@nestjs/common';
import { addHandlerExtras } from '../../nest/src/internal.js';
import { ConsumerInterceptor } from './consumer.interceptor.js';
import type { ConsumerOptions } from './options/consumer.options.js';
import { CONSUMER, type DeclaredConsumer } from './options/declaration.js';

/** On an `@EventPattern` handler of RabbitMQ or Kafka: acknowledges its events, tries again when that is safe, and keeps dead letters. */
export function Consumer(options: ConsumerOptions = {}): MethodDecorator {
  return (target, key, descriptor: PropertyDescriptor) => {
    const declared: DeclaredConsumer = { name: `${target.constructor.name}.${String(key)}`, key, options };
    addHandlerExtras(descriptor.value as object, { [CONSUMER]: declared });
    UseInterceptors(ConsumerInterceptor)(target, key, descriptor);
  };
}
