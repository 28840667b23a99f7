import { clock, count, counted, duration, listed } from './format.js';
import { html } from './html.js';

const RECENT_SECONDS = 5;
const CARDS_AT_FIRST = 12;
const CHART_HEIGHT = 30;
const NO_CALLS = [0, 0, 0];
const NO_TRAFFIC = { recent: NO_CALLS, points: [NO_CALLS, NO_CALLS], retries: 0, refused: 0, fallbacks: 0 };

export function circuitText({ circuit, forcedIn, forcedAt, openKeys }) {
  if (forcedIn > 0) return forcedAt ? 'forced open by an operator' : 'forced open';
  if (openKeys > 0) return `circuit open for ${counted(openKeys, 'key')}`;
  return circuit ? `circuit ${circuit}` : 'no breaker';
}

/** `floor` keeps noise from filling the chart. */
function Sparkline({ kind, values, floor }) {
  const [top, last] = [Math.max(floor, ...values), values.length - 1];
  const points = values.map((value, index) => `${index},${CHART_HEIGHT * (1 - value / top)}`).join(' ');
  return html`<svg
    class=${kind}
    viewBox="0 0 ${last} ${CHART_HEIGHT}"
    preserveAspectRatio="none"
    aria-hidden="true"
  >
    <polygon points="0,${CHART_HEIGHT} ${points} ${last},${CHART_HEIGHT}" />
    <polyline points=${points} />
  </svg>`;
}

const Figure = ({ label, value, children }) =>
  html`<div>
    <dt>${label}</dt>
    <dd>${value}${children}</dd>
  </div>`;

function Traffic({ recent: [calls, errors, p95Ms], points, retries, refused, fallbacks }) {
  const [rates, shares, latencies] = [
    points.map((point) => point[0]),
    points.map((point) => point[1] / Math.max(1, point[0])),
    points.map((point) => point[2]),
  ];
  return html`<dl class="charts">
      <${Figure} label="Calls/s" value=${count(calls / RECENT_SECONDS)}>
        <${Sparkline} kind="rate" values=${rates} floor=${15} />
      <//>
      <${Figure} label="Errors" value=${calls === 0 ? '–' : `${Math.round((100 * errors) / calls)}%`}>
        <${Sparkline} kind="errors" values=${shares} floor=${1} />
      <//>
      <${Figure} label="Latency p95" value=${p95Ms === 0 ? '–' : duration(p95Ms)}>
        <${Sparkline} kind="latency" values=${latencies} floor=${50} />
      <//>
    </dl>
    <dl>
      <${Figure} label="Retries/min" value=${count(retries)} />
      <${Figure} label="Refused/min" value=${count(refused)} />
      <${Figure} label="Fallbacks/min" value=${count(fallbacks)} />
    </dl>`;
}

function Cause({ tone, circuit, cause, nextProbeAt, forcedIn, forcedAt, processes, failingIn, isFleet }) {
  if (tone === 'good') return null;
  const where =
    isFleet &&
    html`<p>
      In ${failingIn.length} of ${counted(processes, 'process', 'processes')}: ${listed(failingIn)}
    </p>`;
  if (forcedIn > 0) {
    const who = forcedAt ? `An operator forced it open at ${clock(forcedAt)}.` : 'It was forced open.';
    return html`<div class="cause">
      <b>${who}</b>${where}
      <p>It stays open until someone resets it.</p>
    </div>`;
  }
  const isClosed = circuit === undefined || circuit === 'closed';
  const probe = nextProbeAt ? `Next probe at ${clock(nextProbeAt)}.` : 'The next call is a probe.';
  return html`<div class="cause">
    <b>${cause ?? 'Another process opened it.'}</b>${where}${!isClosed && html`<p>${probe}</p>`}
  </div>`;
}

function Pool({ name, running, queued, maxConcurrent, isAuto }) {
  const share = Math.min(1, running / maxConcurrent);
  const use = `${count(running)} of ${count(maxConcurrent)}${isAuto ? ' (auto)' : ''}`;
  return html`<div class="pool muted">
    <span>Pool ${name}</span>
    <span>${use}${queued > 0 && `, ${count(queued)} waiting`}</span>
    <div class="bar">
      <div
        class=${share === 1 ? 'bad' : share >= 0.8 ? 'warn' : 'good'}
        style=${{ width: `${share * 100}%` }}
      />
    </div>
  </div>`;
}

/** Where an action on a circuit takes effect. */
function reachOf({ isCutOff, store }, { processes: callers }) {
  if (isCutOff || store === 'down') return 'only in the process that gets this request, since Redis is away';
  if (store === undefined) return 'only in the process that gets this request';
  return callers === 1
    ? 'in the one running process that has it'
    : `in all ${callers} running processes that have it`;
}

function CircuitButtons({ card, state, act }) {
  const { name, circuit, forcedIn, processes } = card;
  const reach = reachOf(state, card);
  const force = () => act('force', name, `Refuse every call to ${name} until it is reset, ${reach}?`);
  const reset = () => act('reset', name, `Close the circuit of ${name} and let calls through, ${reach}?`);
  return html`<div class="actions">
    ${forcedIn < processes && html`<button key="force" onClick=${force}>Force open</button>`}
    ${circuit !== 'closed' && html`<button key="reset" onClick=${reset}>Reset</button>`}
  </div>`;
}

function Card({ card, state, act }) {
  const { name, tone, circuit, traffic = NO_TRAFFIC, pools } = card;
  const circuitTone = { open: 'bad', 'half-open': 'warn', closed: 'good' }[circuit] ?? 'idle';
  return html`<article class="card ${tone}" tabindex="-1" aria-label=${name}>
    <div class="heading">
      <h3 title=${name}>${name}</h3>
      <span class="badge ${circuitTone}">${circuitText({ ...card, forcedAt: undefined })}</span>
    </div>
    <${Traffic} ...${traffic} />
    ${state.hasActions && circuit && html`<${CircuitButtons} card=${card} state=${state} act=${act} />`}
    <${Cause} ...${card} isFleet=${state.processes.length > 1} />
    ${pools.map((pool) => html`<${Pool} key=${pool.name} ...${pool} />`)}
  </article>`;
}

export function Cards({ state, view, change, act }) {
  const { dependencies } = state;
  const shown = view.showsAll ? dependencies : dependencies.slice(0, CARDS_AT_FIRST);
  const toggle = html`<button id="show-all" onClick=${() => change({ showsAll: !view.showsAll })}>
    ${view.showsAll ? 'Show fewer' : `Show all ${dependencies.length} dependencies`}
  </button>`;
  return html`<section id="dependencies" aria-label="Dependencies" tabindex="-1">
      ${shown.map((card) => html`<${Card} key=${card.name} card=${card} state=${state} act=${act} />`)}
    </section>
    ${dependencies.length > CARDS_AT_FIRST && toggle}`;
}
