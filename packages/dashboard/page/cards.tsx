import type { VNode } from 'preact';
import type { CircuitState, DashboardData, DependencyCard, PoolUsage } from '../src/api/payload.js';
import { outcomeText } from './attempt.js';
import { circuitText, clock, count, plural, shortList } from './format.js';
import { TrafficFigures } from './traffic.js';
import type { Attempt, SectionProps, Tone } from './view.js';

const CARDS_AT_FIRST = 12;
const CIRCUIT_TONES: Record<CircuitState, Tone> = { open: 'bad', 'half-open': 'warn', closed: 'good' };

type CardProps = Pick<SectionProps, 'data' | 'act'> & { readonly card: DependencyCard };

function Cause({ card, isFleet }: { card: DependencyCard; isFleet: boolean }): VNode {
  const { circuit, cause, nextProbeAt, forcedIn, forcedAt, processes, failingIn } = card;
  const where = isFleet && (
    <p>
      In {failingIn.length} of {plural(processes, 'process', 'processes')}: {shortList(failingIn)}
    </p>
  );
  if (forcedIn > 0) {
    return (
      <div class="cause">
        <b>{forcedAt ? `An operator forced it open at ${clock(forcedAt)}.` : 'It was forced open.'}</b>
        {where}
        <p>It stays open until someone resets it.</p>
      </div>
    );
  }
  const isClosed = circuit === undefined || circuit === 'closed';
  return (
    <div class="cause">
      <b>{cause ?? 'Another process opened it.'}</b>
      {where}
      {!isClosed && (
        <p>{nextProbeAt ? `Next probe at ${clock(nextProbeAt)}.` : 'The next call is a probe.'}</p>
      )}
    </div>
  );
}

function Pool({ name, running, queued, maxConcurrent, isAuto }: PoolUsage): VNode {
  const share = Math.min(1, running / maxConcurrent);
  const usage = `${count(running)} of ${count(maxConcurrent)}${isAuto ? ' (auto)' : ''}`;
  return (
    <div class="pool muted">
      <span>Pool {name}</span>
      <span>
        {usage}
        {queued > 0 && `, ${count(queued)} waiting`}
      </span>
      <div class="bar">
        <div
          class={share === 1 ? 'bad' : share >= 0.8 ? 'warn' : 'good'}
          style={{ width: `${share * 100}%` }}
        />
      </div>
    </div>
  );
}

/** Says in which processes an action on a circuit takes effect. */
function actionScope({ isCutOff, store }: DashboardData, { processes }: DependencyCard): string {
  if (isCutOff || store === 'down')
    return 'only in the process that gets this request, since the store is away';
  if (store === undefined) return 'only in the process that gets this request';
  return processes === 1
    ? 'in the one running process that has it'
    : `in all ${processes} running processes that have it`;
}

function CircuitButtons({ card, data, act }: CardProps): VNode {
  const { name, circuit, forcedIn, processes } = card;
  const scope = actionScope(data, card);
  const force = (): void => act('force', name, `Refuse every call to ${name} until it is reset, ${scope}?`);
  const reset = (): void =>
    act('reset', name, `Close the circuit of ${name} and let calls through, ${scope}?`);
  return (
    <div class="actions">
      {forcedIn < processes && (
        <button key="force" onClick={force}>
          Force open
        </button>
      )}
      {circuit !== 'closed' && (
        <button key="reset" onClick={reset}>
          Reset
        </button>
      )}
    </div>
  );
}

function LatestAction({ attempt }: { attempt: Attempt }): VNode {
  const [tone, badge, text] = outcomeText(attempt);
  return (
    <p class="muted" role="status">
      {clock(attempt.at)} <span class={`badge ${tone}`}>{badge}</span> {text}
    </p>
  );
}

function Card({ card, data, act, attempt }: CardProps & { attempt: Attempt | undefined }): VNode {
  const { name, tone, circuit, traffic, pools } = card;
  return (
    <article class={`card ${tone}`} tabIndex={-1} aria-label={name}>
      <div class="heading">
        <h3 title={name}>{name}</h3>
        <span class={`badge ${circuit ? CIRCUIT_TONES[circuit] : 'idle'}`}>
          {circuitText({ ...card, forcedAt: undefined })}
        </span>
      </div>
      <TrafficFigures traffic={traffic} />
      {data.hasActions && circuit && <CircuitButtons card={card} data={data} act={act} />}
      {attempt && <LatestAction attempt={attempt} />}
      {tone !== 'good' && <Cause card={card} isFleet={data.processes.length > 1} />}
      {pools.map((pool) => (
        <Pool key={pool.name} {...pool} />
      ))}
    </article>
  );
}

export function Cards({ data, view, change, act }: SectionProps): VNode {
  const { dependencies } = data;
  const shown = view.showsAll ? dependencies : dependencies.slice(0, CARDS_AT_FIRST);
  return (
    <>
      <section id="dependencies" aria-label="Dependencies" tabIndex={-1}>
        {shown.map((card) => (
          <Card key={card.name} card={card} data={data} act={act} attempt={view.circuits.get(card.name)} />
        ))}
      </section>
      {dependencies.length > CARDS_AT_FIRST && (
        <button id="show-all" onClick={() => change({ showsAll: !view.showsAll })}>
          {view.showsAll ? 'Show fewer' : `Show all ${dependencies.length} dependencies`}
        </button>
      )}
    </>
  );
}
