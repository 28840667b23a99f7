import { readFileSync } from 'node:fs';
import { compileFunction } from 'node:vm';
import * as nest from '@nestjs/common';
import * as breakwater from 'nestjs-breakwater';
import ts from 'typescript';

/**
 * Runs the example of the manual that declares this class or function, and gives that. `modules` has what the
 * example imports, and `given` the names that it takes from its reader's app.
 */
export function fromManual(
  page: string,
  name: string,
  modules: Readonly<Record<string, unknown>> = {},
  given: Readonly<Record<string, unknown>> = {},
): unknown {
  const examples = readFileSync(`docs/${page}`, 'utf8').matchAll(/^```ts\n(.*?)^```/gms);
  // Its page may have imported a name in an earlier example.
  const source = [...examples].find(([text]) =>
    new RegExp(`(class|function|const) ${name}\\b`).test(text),
  )![1]!;
  const { outputText } = ts.transpileModule(`${source}\nexport const wanted = ${name};`, {
    compilerOptions: {
      module: ts.ModuleKind.CommonJS,
      target: ts.ScriptTarget.ES2022,
      experimentalDecorators: true,
      emitDecoratorMetadata: true,
    },
  });
  const exports: { wanted?: unknown } = {};
  const require = (id: string): object => ({ __esModule: true, ...(modules[id] as object) });
  // The test's own globals, since Jest gives each suite new ones.
  const all = { ...nest, ...breakwater, Reflect, Error, Promise, ...given, exports, require };
  // A CommonJS module has exports that no parameter can be named after, and Node 20 crashes on those.
  const names = Object.fromEntries(Object.entries(all).filter(([name]) => /^(?!default$)\w+$/.test(name)));
  Reflect.apply(compileFunction(`{${outputText}\n}`, Object.keys(names)), undefined, Object.values(names));
  return exports.wanted;
}
