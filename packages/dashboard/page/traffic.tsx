import type { VNode } from 'preact';
import type { Point, Traffic } from '../src/api/payload.js';
import { count, duration } from './format.js';

const RECENT_SECONDS = 5;
const CHART_HEIGHT = 30;
const NO_CALLS: Point = [0, 0, 0];
const NO_TRAFFIC: Traffic = {
  recent: NO_CALLS,
  points: [NO_CALLS, NO_CALLS],
  retries: 0,
  refused: 0,
  fallbacks: 0,
};

/** `minScale` keeps noise from filling the chart. */
function Sparkline({ kind, values, minScale }: { kind: string; values: number[]; minScale: number }): VNode {
  const [top, last] = [Math.max(minScale, ...values), values.length - 1];
  const points = values.map((value, index) => `${index},${CHART_HEIGHT * (1 - value / top)}`).join(' ');
  return (
    <svg class={kind} viewBox={`0 0 ${last} ${CHART_HEIGHT}`} preserveAspectRatio="none" aria-hidden="true">
      <polygon points={`0,${CHART_HEIGHT} ${points} ${last},${CHART_HEIGHT}`} />
      <polyline points={points} />
    </svg>
  );
}

const Figure = ({ label, value, children }: { label: string; value: string; children?: VNode }): VNode => (
  <div>
    <dt>{label}</dt>
    <dd>
      {value}
      {children}
    </dd>
  </div>
);

/** The figures and charts of one card. */
export function TrafficFigures({ traffic = NO_TRAFFIC }: { traffic: Traffic | undefined }): VNode {
  const { recent, points, retries, refused, fallbacks } = traffic;
  const [calls, errors, p95Ms] = recent;
  return (
    <>
      <dl class="charts">
        <Figure label="Calls/s" value={count(calls / RECENT_SECONDS)}>
          <Sparkline kind="rate" values={points.map((point) => point[0])} minScale={15} />
        </Figure>
        <Figure label="Errors" value={calls === 0 ? '–' : `${Math.round((100 * errors) / calls)}%`}>
          <Sparkline
            kind="errors"
            values={points.map((point) => point[1] / Math.max(1, point[0]))}
            minScale={1}
          />
        </Figure>
        <Figure label="Latency p95" value={p95Ms === 0 ? '–' : duration(p95Ms)}>
          <Sparkline kind="latency" values={points.map((point) => point[2])} minScale={50} />
        </Figure>
      </dl>
      <dl>
        <Figure label="Retries/min" value={count(retries)} />
        <Figure label="Refused/min" value={count(refused)} />
        <Figure label="Fallbacks/min" value={count(fallbacks)} />
      </dl>
    </>
  );
}
