// The one test file that Jest is given. It loads a part's specs and hands their tests to the runner.
import { channel } from 'node:diagnostics_channel';
import { describe } from '@jest/globals';
import { addEventHandler, run, setState } from 'jest-circus';
// Its clean-up hook must apply to every spec, and a module is evaluated only once.
import '../../libs/test-kit/src/fixtures.ts';

// This copy of jest-circus shares only its event handlers with Jest's own, so the state comes from an event.
let state;
addEventHandler((_, current) => void (state = current));

for (const spec of globalThis.mutationSpecs) {
  describe(`${spec}`, () => undefined);
  state.currentDescribeBlock = state.rootDescribeBlock.children.at(-1);
  await import(`../../${spec}`);
  state.currentDescribeBlock = state.rootDescribeBlock;
}

setState(state);
channel('mutation:specs-loaded').publish({ state, run, global: globalThis });
// Jest would otherwise run the tests once, and then discard the modules.
await new Promise(() => undefined);
