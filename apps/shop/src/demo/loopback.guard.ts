import type { CanActivate, ExecutionContext } from '@nestjs/common';

/** Enough for a demo. A real app checks that the caller is an operator. */
export class LoopbackGuard implements CanActivate {
  canActivate(context: ExecutionContext): boolean {
    return context.switchToHttp().getRequest<{ ip: string }>().ip === '127.0.0.1';
  }
}
