import { Inject, Injectable, type NestInterceptor, Optional } from '@nestjs/common';
import { ConfigurationError } from '../../core/src/index.js';
import { ARRANGE, type Arranging, FeatureHost, RANK } from '../../nest/src/internal.js';
import { read } from '../../platform/src/internal.js';
import { consumersFeature } from './consumers.feature.js';

/** Never intercepts. It loads the feature, fails a boot that has no module, and removes our interceptors from the handler. */
@Injectable()
export class ConsumerInterceptor implements NestInterceptor, Arranging {
  readonly [RANK] = 1;

  constructor(@Optional() @Inject(FeatureHost) host: FeatureHost | undefined) {
    if (!host) throw new ConfigurationError('@Consumer needs ResilienceModule.forRoot() in the root module.');
    host.get(consumersFeature);
  }

  /** With any interceptor at all, Nest runs a handler through RxJS. */
  [ARRANGE](interceptors: readonly object[]): readonly object[] {
    return interceptors.filter((each) => !(Number(read(each, RANK)) <= this[RANK]));
  }

  intercept(): never {
    throw new ConfigurationError(
      '@Consumer cannot take over its handler; install one copy of @nestjs/core, of a version that this release supports.',
    );
  }
}
