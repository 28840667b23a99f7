// An installed package is left to Node, and so is the built one here.
export default {
  test: { include: ['libs/client-zoo/*.vitest.mjs'], server: { deps: { external: [/dist\/esm/] } } },
};
