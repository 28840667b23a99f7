import { Logger } from '@nestjs/common';
import { consumersFeature } from '../../consumers/src/internal.js';
import { auditOperation, Chaos, effectiveSettingsOf } from '../../core/src/internal.js';
import { GlobalExceptionFilter } from '../../nest/src/index.js';
import {
  classNameOf,
  type FeatureContext,
  isRoute,
  type ProvidedMethod,
  providersOf,
  registrationsIn,
} from '../../nest/src/internal.js';
import { isAccepted } from '../../options/src/internal.js';
import { callMethod } from '../../platform/src/internal.js';
import { protectionFeature } from '../../protection/src/internal.js';
import { AuditReport, type AuditRule, type Check, type Finding, RULES } from './audit-report.js';
import { type AuditOptions, auditSettings } from './audit.options.js';
import { groupFindings } from './group-findings.js';
import { METRICS_EXPORTER } from './metrics-exporter.js';
import { onlyReads } from './readers.js';
import { unguardedFindings, unknownClientFindings } from './unguarded.js';

interface Observation {
  /** Of the app as a whole. */
  readonly problem?: string | false;
  /** Why nothing can be said, unless there is a finding. */
  readonly doubt?: string | false;
  readonly note?: string;
}

const RISK_BY_BROKER = {
  rabbitmq: 'An event is lost if this handler fails.',
  kafka: 'An event that this handler cannot handle blocks its partition.',
};

const ONLY_SEEN_CALLS = 'Only the calls that this process has made are seen.';

const NOT_SEEN_TO_READ = 'A method with a breaker has made no call that was seen, so it may be a write.';

const UNIFORM_CODE = /^[A-Z][A-Z\d]*(_[A-Z\d]+)*$/;

/** Checks the running app against the checklist. */
export class Auditor {
  constructor(private readonly app: FeatureContext) {}

  audit(options: AuditOptions): AuditReport {
    const { accept } = auditSettings(options);
    const methods = this.app.binder.providedMethods();
    const audits = methods.map(({ operation, method }) => auditOperation(operation, isRoute(method)));
    const observations = {
      ...this.observeCalls(),
      ...this.observeErrors(),
      ...this.observeOperations(),
    } as Record<AuditRule, Observation>;
    const unprotected = this.app.find(consumersFeature)?.unprotected ?? [];
    const hasBroker = unprotected.length > 0 || this.app.snapshot().consumers !== undefined;
    const protection = this.app.find(protectionFeature);
    const applies: Partial<Record<AuditRule, boolean>> = {
      events: hasBroker,
      clients: protection !== undefined,
    };
    const rules = (Object.keys(RULES) as AuditRule[]).filter((rule) => applies[rule] ?? true);

    const dependencies = this.app.runtime.dependencies.read(protection);
    const all: Finding[] = [
      ...unguardedFindings(dependencies, protection),
      ...unknownClientFindings(protection?.unsupported ?? []),
      ...methodFindings(methods, audits),
      ...this.routeFindings(),
      ...unprotected.map(({ name, kind }) => ({
        rule: 'events' as const,
        operation: name,
        message: `${RISK_BY_BROKER[kind]} Add @Consumer.`,
      })),
      ...rules.flatMap((rule) =>
        observations[rule].problem ? [{ rule, operation: 'app', message: observations[rule].problem }] : [],
      ),
    ];
    const found = all.filter(
      ({ rule, operation }) => rule !== 'fallback' || onlyReads(operation, dependencies),
    );
    const open = found.filter(({ rule, operation }) => !isAccepted(accept, rule, operation));
    const findings = groupFindings(open).toSorted((a, b) => rules.indexOf(a.rule) - rules.indexOf(b.rule));
    const called = new Set(
      dependencies.flatMap(({ guardedBy }) => guardedBy.map(({ operation }) => operation)),
    );
    if (
      all.some(
        ({ rule, operation }) =>
          rule === 'fallback' && !called.has(operation) && !isAccepted(accept, rule, operation),
      )
    )
      observations.fallback = { ...observations.fallback, doubt: NOT_SEEN_TO_READ };
    const checks = rules.map((rule) => {
      const isOfRule = (finding: Finding): boolean => finding.rule === rule;
      return checkOf(rule, observations[rule], found.some(isOfRule), open.some(isOfRule));
    });
    const operations = methods.map(({ operation }) => ({
      operation: operation.name,
      policy: operation.policy,
      idempotent: operation.idempotent,
      ...effectiveSettingsOf(operation),
    }));
    return new AuditReport(
      findings,
      checks,
      operations,
      this.app.runtime.watchers?.active ?? [],
      protection && {
        clients: protection.clients,
        addresses: dependencies.filter((each) => each.protection).map(({ address }) => address),
      },
      audits.map(({ cells }) => cells),
    );
  }

  private observeCalls(): Partial<Record<AuditRule, Observation>> {
    const all = this.app.binder.providedMethods().map(({ operation }) => effectiveSettingsOf(operation));
    const nothingGuarded = all.length === 0 && 'No method is guarded.';
    return {
      unguarded: {
        doubt: this.app.runtime.dependencies.read().length === 0 && 'No call was seen yet.',
        note: this.app.find(protectionFeature)
          ? `${ONLY_SEEN_CALLS} protectClients counts as a guard, but sets no time limit for HTTP, a write or a slow query.`
          : ONLY_SEEN_CALLS,
      },
      clients: { note: 'Only the clients that are loaded are seen.' },
      timeout: { doubt: nothingGuarded },
      retry: {
        doubt:
          nothingGuarded ||
          (all.some(({ retry }) => typeof retry?.backoff === 'function') &&
            'A backoff is a function of your own.'),
      },
      transient: {
        doubt:
          nothingGuarded ||
          ((!!this.app.runtime.settings.classifiers?.length || all.some(({ retry }) => retry?.hasRetryOn)) &&
            'retryOn or a classifier of your own decides.'),
      },
      breaker: { doubt: nothingGuarded },
      fallback: {
        doubt: nothingGuarded,
        note: 'Only methods that were seen to read, and not to write, are judged.',
      },
    };
  }

  private observeErrors(): Partial<Record<AuditRule, Observation>> {
    const { filters, catchAllFilter } = this.app.enhancers;
    const isOn = catchAllFilter instanceof GlobalExceptionFilter;
    const withoutFilter = !isOn && 'The global filter does not answer.';

    const codes = (this.app.reporter.options.codes ?? []).flatMap((catalogue) => Object.keys(catalogue));
    const odd = codes.filter((code) => !UNIFORM_CODE.test(code));
    const logger = new Logger().localInstance as unknown;
    const logsErrors = logger ? callMethod(logger, 'isLevelEnabled', 'error') : false;
    return {
      filter: {
        problem: !isOn && 'GlobalExceptionFilter is switched off, or another catch-all filter outranks it.',
      },
      codes: {
        problem:
          odd.length > 0 &&
          `These codes are not in UPPER_SNAKE_CASE, as the library's are: ${odd.join(', ')}.`,
        doubt: codes.length === 0 && 'No codes are declared in errors.codes.',
        note: 'Only declared codes are seen.',
      },
      internals: {
        doubt: withoutFilter || (this.hasOwnFilters(filters) && 'Filters of your own also answer.'),
      },
      logging: {
        problem: logsErrors === false && "Nest's logger is off, or leaves out errors.",
        doubt: withoutFilter || (logsErrors !== true && 'The logger is your own.'),
      },
    };
  }

  private observeOperations(): Partial<Record<AuditRule, Observation>> {
    const hasExporter = providersOf(this.app.modules, METRICS_EXPORTER).length > 0;
    return {
      'rate-limit': { doubt: this.app.gate.table.all().length === 0 && 'The app has no routes.' },
      metrics: {
        problem:
          !hasExporter &&
          !this.app.runtime.events.observed &&
          'Nothing listens to the events. Import PrometheusMetricsModule or OpenTelemetryModule.',
        doubt: !hasExporter && 'Something listens to the events, and may or may not export them.',
      },
      events: {},
      faults: { doubt: !this.app.runtime.stateOf(Chaos).hasInjected && 'None was injected in this process.' },
    };
  }

  private hasOwnFilters(globalFilters: readonly object[]): boolean {
    const isOwn = (filter: unknown): boolean => !(filter instanceof GlobalExceptionFilter);
    const local = registrationsIn(this.app.modules, ['injectables']).filter(
      ({ subtype }) => subtype === 'filter',
    );
    return (
      globalFilters.some(isOwn) ||
      local.some(({ instance }) => isOwn(instance)) ||
      this.app.gate.table.all().some(({ hasFilters }) => hasFilters)
    );
  }

  private routeFindings(): Finding[] {
    return this.app.gate.table.all().flatMap(({ operation, isExempt, beforeGuards, afterGuards }) => {
      const limits = [...beforeGuards, ...afterGuards];
      if (limits.length === 0 ? isExempt : limits.some(({ by }) => by !== 'ip')) return [];
      const message =
        limits.length === 0
          ? 'The route has no rate limit. Add @RateLimit or routeLimit, or exempt it with @RateLimit(false).'
          : "The route is limited by address alone, which many users can share and one can change. Add by: 'user' or 'endpoint'.";
      return [{ rule: 'rate-limit' as const, operation, message }];
    });
  }
}

function checkOf(
  rule: AuditRule,
  { doubt, note }: Observation,
  hasFindings: boolean,
  hasFailed: boolean,
): Check {
  const title = RULES[rule];
  if (hasFailed) return { rule, title, status: 'failed', note };
  if (hasFindings) return { rule, title, status: 'not-checked', note: 'Its findings were accepted.' };
  return { rule, title, status: doubt ? 'not-checked' : 'passed', note: doubt || note };
}

/** What only the decorators on a class can mend is a finding about the class. */
function methodFindings(
  methods: readonly ProvidedMethod[],
  audits: readonly ReturnType<typeof auditOperation>[],
): Finding[] {
  return methods.flatMap(({ subject, method, operation }, index) =>
    audits[index]!.problems.map(({ rule, message }) => {
      const isAboutClass = method.declarations.length === 0 && rule !== 'fallback';
      return {
        rule: rule as AuditRule,
        operation: isAboutClass ? classNameOf(subject) : operation.name,
        message,
      };
    }),
  );
}
