import { actionButton, clock, count, duration, element, sparkline } from './elements.js';

const RECENT_SECONDS = 5;

const sum = (seconds, field) => seconds.reduce((total, second) => total + second[field], 0);

function errorShare(seconds) {
  const calls = sum(seconds, 'calls');
  return calls === 0 ? null : sum(seconds, 'errors') / calls;
}

export function toneOf({ circuit, seconds }) {
  const share = errorShare(seconds.slice(-RECENT_SECONDS));
  if (circuit === 'open' || share >= 0.5) return 'bad';
  return circuit === 'half-open' || share >= 0.05 ? 'warn' : 'good';
}

function circuitBadge({ circuit, forced, keys }) {
  const tone = { open: 'bad', 'half-open': 'warn', closed: 'good' }[circuit] ?? 'idle';
  let text = circuit ? `circuit ${circuit}` : 'no breaker';
  if (keys?.open) text = `${keys.open} of ${keys.all} circuits open`;
  return element('span', `badge ${tone}`, forced ? 'forced open' : text);
}

function causeNote({ circuit, forced, cause, nextProbeAt }) {
  if (forced) return element('p', 'cause', 'It stays open until someone resets it.');
  if (circuit === undefined || circuit === 'closed') return undefined;
  const probe = nextProbeAt ? `Next probe at ${clock(nextProbeAt)}.` : 'The next call is a probe.';
  return element(
    'p',
    'cause',
    element('b', '', cause ?? 'Another process opened it.'),
    element('br', ''),
    probe,
  );
}

function circuitButtons({ name, circuit, forced }) {
  return element(
    'div',
    'actions',
    !forced &&
      actionButton('Force open', `Refuse every call to ${name} until it is reset?`, {
        action: 'force',
        id: name,
      }),
    circuit !== 'closed' &&
      actionButton('Reset', `Close the circuit of ${name}, and let calls through?`, {
        action: 'reset',
        id: name,
      }),
  );
}

function poolBar({ name, running, queued, maxConcurrent }) {
  const fill = element(
    'div',
    running >= maxConcurrent ? 'bad' : running >= maxConcurrent * 0.8 ? 'warn' : 'good',
  );
  fill.style.width = `${(running / maxConcurrent) * 100}%`;
  const use = `${running} of ${maxConcurrent}${queued > 0 ? `, ${queued} waiting` : ''}`;
  return element(
    'div',
    'pool muted',
    element('span', '', `Pool ${name}`),
    element('span', '', use),
    element('div', 'bar', fill),
  );
}

export function card(dependency, hasActions) {
  const { name, seconds, pools } = dependency;
  const recent = seconds.slice(-RECENT_SECONDS);
  const share = errorShare(recent);
  const latency = recent.findLast(({ p95Ms }) => p95Ms !== null)?.p95Ms;
  const figure = (label, ...value) =>
    element('div', '', element('dt', '', label), element('dd', '', ...value));
  return element(
    'article',
    `card ${toneOf(dependency)}`,
    element('div', 'heading', element('h3', '', name), circuitBadge(dependency)),
    causeNote(dependency),
    element(
      'dl',
      'charts',
      figure(
        'Calls/s\nlast 5 s',
        count(sum(recent, 'calls') / RECENT_SECONDS),
        sparkline(
          'rate',
          seconds.map(({ calls }) => calls),
          5,
        ),
      ),
      figure(
        'Errors\nlast 5 s',
        share === null ? '–' : `${Math.round(share * 100)}%`,
        sparkline(
          'errors',
          seconds.map((second) => errorShare([second]) ?? 0),
          1,
        ),
      ),
      figure(
        'Latency p95\nlatest second',
        latency === undefined ? '–' : duration(latency),
        sparkline(
          'latency',
          seconds.map(({ p95Ms }) => p95Ms),
          50,
        ),
      ),
    ),
    element(
      'dl',
      '',
      ...[
        ['Retries', 'retries'],
        ['Refused', 'refused'],
        ['Fallbacks', 'fallbacks'],
      ].map(([label, field]) => figure(`${label}\nlast minute`, count(sum(seconds, field)))),
    ),
    ...pools.map(poolBar),
    hasActions && dependency.circuit !== undefined && circuitButtons(dependency),
  );
}
