export default { test: { include: ['packages/rehearsal/src/*.vitest.mjs'] } };
