import { currentScope, type RequestContext } from '../../../core/src/internal.js';
import { read, readText } from '../../../platform/src/internal.js';
import type { Watcher } from '../../../watchers/src/internal.js';

const PATHS = [
  /\/_*(health|healthz|health[-_]?check|livez|liveness|readyz|readiness)(\/[a-z-]*)?$/i,
  /^\/(live|ready|ping)\/?$/i,
];
const PROBERS = /^(kube-probe|ELB-HealthChecker|GoogleHC|Envoy\/HC|Consul Health Check)/;

/** Knows the requests that ask whether the app is well. They need the truth at once. */
export class HealthChecks {
  private readonly inTerminus = new WeakSet<object>();

  /** Marks the requests that call Terminus, whatever their path. */
  readonly watcher: Watcher = {
    name: 'terminus',
    inspect: (object, watch) => {
      if (readText(object, 'constructor', 'name') !== 'HealthCheckService') return;
      watch.wrap(Object.getPrototypeOf(object), 'check', (self, args, check) => {
        const request = currentScope()?.request;
        if (request) this.inTerminus.add(request);
        return check.apply(self, args);
      });
    },
  };

  has(request: RequestContext): boolean {
    if (this.inTerminus.has(request)) return true;
    const incoming = read(request, 'incoming');
    const method = readText(incoming, 'method');
    if (method !== 'GET' && method !== 'HEAD') return false;
    const path = readText(request, 'path') ?? '';
    return (
      PATHS.some((each) => each.test(path)) || PROBERS.test(readText(incoming, 'headers', 'user-agent') ?? '')
    );
  }
}
