export default { test: { include: ['packages/jobs/src/memory/*.vitest.mjs'] } };
