// The shape of the source, which docs/reference/architecture.md explains. Type imports count, and tests are free.
const CORE = '^packages/core/src/';
/** Each folder of core imports only those before it. */
const CORE_LAYERS = [
  'context',
  'events',
  'runtime',
  'call',
  'propagation',
  'operation',
  'streams',
  'fleet',
  'policies',
  'assembly',
];
const BASE = ['platform', 'errors', 'options'];
const UP_TO_CORE = [...BASE, 'ledger', 'core'];
const UP_TO_NEST = [...UP_TO_CORE, 'watchers', 'nest'];
const FEATURES = ['idempotency', 'consumers', 'fleet', 'audit', 'durable', 'jobs', 'protection', 'incidents'];
const MAY_IMPORT = {
  platform: [],
  errors: ['platform'],
  options: ['platform', 'errors'],
  ledger: BASE,
  watchers: [...BASE, 'ledger'],
  core: UP_TO_CORE,
  standalone: [...UP_TO_CORE, 'watchers'],
  http: UP_TO_CORE,
  redis: UP_TO_CORE,
  durable: UP_TO_CORE,
  bullmq: [...UP_TO_CORE, 'redis', 'durable'],
  postgres: [...UP_TO_CORE, 'durable'],
  nest: UP_TO_NEST,
  idempotency: UP_TO_NEST,
  consumers: [...UP_TO_NEST, 'idempotency'],
  fleet: UP_TO_NEST,
  protection: UP_TO_NEST,
  audit: [...UP_TO_NEST, 'consumers', 'protection'],
  jobs: [...UP_TO_NEST, 'durable', 'bullmq'],
  incidents: [...UP_TO_NEST, 'fleet', 'durable', 'jobs'],
  tools: [...UP_TO_NEST, 'http', 'durable', 'jobs'],
  module: [...UP_TO_NEST, 'standalone', ...FEATURES],
  dashboard: ['core', 'incidents', 'module'],
  integrations: ['core', 'module'],
  rehearsal: [...UP_TO_NEST, 'protection', 'module'],
  testing: ['module', 'rehearsal'],
};

const rules = [
  {
    name: 'no-circle-of-files',
    from: {},
    to: { circular: true, viaOnly: { dependencyTypesNot: ['type-only'] } },
  },
  { name: 'no-circle-of-folders', scope: 'folder', from: {}, to: { circular: true } },
  // The rule above does not see a circle between a folder and one inside it.
  ...['', '/[^/]+'].map((below) => ({
    name: `no-import-from-an-enclosing-folder-${below ? 'below' : 'at'}-the-top`,
    from: { path: `^(packages/[^/]+/src${below})/[^/]+/.+` },
    to: { path: '^$1/[^/]+$' },
  })),
  {
    name: 'other-packages-through-their-doors',
    from: { path: '^packages/([^/]+)/' },
    to: { path: '^packages/', pathNot: ['^packages/$1/', '/src/(index|internal)\\.ts$'] },
  },
  {
    name: 'adapters-use-public-names',
    from: { path: '^packages/(dashboard|integrations|testing)/' },
    to: { path: '/internal\\.ts$' },
  },
  ...Object.entries(MAY_IMPORT).map(([name, others]) => ({
    name: `packages-point-one-way-${name}`,
    from: { path: `^packages/${name}/` },
    to: { path: '^packages/', pathNot: `^packages/(${[name, ...others].join('|')})/` },
  })),
  ...CORE_LAYERS.slice(0, -1).map((layer, index) => ({
    name: `core-layer-${layer}`,
    from: { path: `${CORE}${layer}/` },
    to: { path: `${CORE}(${CORE_LAYERS.slice(index + 1).join('|')})/` },
  })),
  {
    name: 'policies-know-nothing-of-each-other',
    from: { path: `${CORE}policies/([^/]+)/` },
    to: { path: `${CORE}policies/`, pathNot: `${CORE}policies/$1/` },
  },
  {
    name: 'private-parts-of-nest-in-compat',
    from: { pathNot: '^packages/nest/src/compat/' },
    to: { path: '@nestjs/', pathNot: '/index\\.js$' },
  },
];

module.exports = {
  forbidden: rules.map((rule) => ({ severity: 'error', ...rule })),
  options: {
    tsPreCompilationDeps: true,
    exclude: '\\.(spec\\.ts|mjs)$',
    doNotFollow: 'node_modules',
  },
};
