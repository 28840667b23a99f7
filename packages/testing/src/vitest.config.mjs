export default { test: { include: ['packages/testing/src/*.vitest.mjs'] } };
