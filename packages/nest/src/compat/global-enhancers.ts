// `ApplicationConfig` is the only way to add a global enhancer below the app's own.
import type { CanActivate, ExceptionFilter, PipeTransform } from '@nestjs/common';
import { FILTER_CATCH_EXCEPTIONS } from '@nestjs/common/constants.js';
import { Inject, Injectable } from '@nestjs/common';
import { ApplicationConfig } from '@nestjs/core';

/** The app's global filters, guards and pipes. Add to them from a constructor, before Nest adds the app's own. */
@Injectable()
export class GlobalEnhancers {
  constructor(@Inject(ApplicationConfig) private readonly config: ApplicationConfig) {}

  get filters(): readonly object[] {
    return this.config.getGlobalFilters();
  }

  /** The filter that gets whatever no more specific one takes. Nest tries the last filter first. */
  get catchAllFilter(): object | undefined {
    return this.filters.findLast(
      (filter) =>
        !(Reflect.getMetadata(FILTER_CATCH_EXCEPTIONS, filter.constructor) as unknown[] | undefined)?.length,
    );
  }

  addFilter(filter: ExceptionFilter): void {
    this.config.addGlobalFilter(filter);
  }

  addGuard(guard: CanActivate): void {
    this.config.addGlobalGuard(guard);
  }

  addPipe(pipe: PipeTransform): void {
    this.config.addGlobalPipe(pipe);
  }
}
