// Makes `import * as lazy from './NAME.lazy.js'` load that file, and all that only it leads to, at the first use of
// `lazy`. The load is synchronous, and only `require` can do that under Jest too. So in the ESM build a lazy part is
// the CommonJS build's code, in a function that is given the ES modules which it needs.
import { dirname, resolve } from 'node:path';

const LAZY_IMPORT = /^import \* as (\w+) from '(\..*?([\w-]+)\.lazy\.js)';$/gm;
const LAZY_USE = /\bloadLazyPart\('([\w-]+)'\)/g;
const REQUIRES = 'requires.cjs';

const quote = JSON.stringify;

/** The names of the lazy parts that a chunk's code can load. */
export const lazyPartsIn = (code) => [...new Set([...code.matchAll(LAZY_USE)].map(([, name]) => name))];

/** `isShared(id)` says which imports a lazy part must share with the ES modules around it. `required` are CommonJS packages. */
export function lazyParts({ isShared, required }) {
  const names = new Set();
  let commonJsBundle;

  /** Calls that give each module when it is needed. They are literal, so that a bundler can follow them. */
  function requiresFile() {
    const ids = [...required, ...[...names].map((name) => `./${name}.cjs`)];
    return `module.exports = {\n${ids.map((id) => `  ${quote(id)}: () => require(${quote(id)}),\n`).join('')}};\n`;
  }

  /** To import CommonJS, Node first scans its source for exports, which costs several times as much as to run it. */
  function requireInsteadOfImport(code) {
    return code.replace(/^import (\w+|\{.*\}) from '(.*)';$/gm, (line, bindings, id) =>
      required.includes(id)
        ? `const ${bindings.replaceAll(' as ', ': ')} = $requires[${quote(id)}]();`
        : line,
    );
  }

  function esmLoader(parts, chunks) {
    const importsOf = (name) => Object.values(chunks).find((chunk) => chunk.name === name).imports;
    const ids = [...new Set(parts.flatMap(importsOf))].map((id) => (id in chunks ? `./${id}` : id));
    const shared = ids.filter(isShared);
    return [
      ...shared.map((id, index) => `import * as $shared${index} from ${quote(id)};`),
      'const $parts = {};',
      'function loadLazyPart(name) {',
      `  const shared = { ${shared.map((id, index) => `${quote(id)}: $shared${index}`).join(', ')} };`,
      '  return ($parts[name] ??= $requires[`./${name}.cjs`]()(shared));',
      '}',
    ];
  }

  function commonJsLoader(parts) {
    return [
      'const $parts = {};',
      'function loadLazyPart(name) {',
      ...parts.map(
        (name) =>
          `  if (name === ${quote(name)}) return ($parts[name] ??= require(${quote(`./${name}.js`)}));`,
      ),
      '}',
    ];
  }

  /** No line moves, so the source map still fits. */
  function asFunctionOfShared({ code }) {
    const body = code.replace(/\brequire\(['"](.*?)['"]\)/g, (call, id) =>
      isShared(id) ? `$shared[${quote(id)}]` : call,
    );
    return body
      .replace(/^['"]use strict['"];/, "'use strict'; module.exports = ($shared, exports = {}) => {")
      .replace(/\/\/# sourceMappingURL=.*/, (comment) => `return exports;\n};\n${comment}`);
  }

  return {
    name: 'lazy-parts',

    transform(source, importer) {
      const code = source.replace(LAZY_IMPORT, (_line, namespace, path, part) => {
        const name = `breakwater-${part}`;
        names.add(name);
        this.emitFile({
          type: 'chunk',
          id: resolve(dirname(importer), path),
          name,
          implicitlyLoadedAfterOneOf: [importer],
          preserveSignature: 'allow-extension',
        });
        return `const ${namespace} = /*#__PURE__*/ new Proxy({}, { get: (_, key) => loadLazyPart('${name}')[key] });`;
      });
      return code === source ? null : { code, map: null };
    },

    renderChunk(source, { fileName }, { format }, { chunks }) {
      const parts = lazyPartsIn(source);
      if (parts.length > 0 && fileName.includes('/'))
        this.error(`${fileName} is too deep to load a lazy part.`);
      const loader =
        parts.length === 0 ? [] : format === 'es' ? esmLoader(parts, chunks) : commonJsLoader(parts);
      const lines = [format === 'es' ? requireInsteadOfImport(source) : source, ...loader];
      const toRoot = '../'.repeat(fileName.split('/').length - 1) || './';
      if (lines.some((line) => line.includes('$requires[')))
        lines.push(`import $requires from '${toRoot}${REQUIRES}';`);
      return { code: lines.join('\n'), map: null };
    },

    /** The CommonJS build must be written first. */
    generateBundle({ format }, bundle) {
      if (format === 'cjs') commonJsBundle = bundle;
      if (format !== 'es' || !commonJsBundle) return;
      for (const [fileName, { exports }] of Object.entries(bundle))
        if (String(exports) !== String(commonJsBundle[fileName].exports))
          this.error(`The two builds of ${fileName} export different names.`);
      for (const name of names) {
        const [file, map] = [`${name}.js`, `${name}.js.map`];
        if (Object.values(bundle).some(({ imports }) => imports?.includes(file)))
          this.error(`${file} is lazy, and another file imports it.`);
        delete bundle[file];
        delete bundle[map];
        this.emitFile({
          type: 'asset',
          fileName: `${name}.cjs`,
          source: asFunctionOfShared(commonJsBundle[file]),
        });
        this.emitFile({ type: 'asset', fileName: map, source: commonJsBundle[map].source });
      }
      this.emitFile({ type: 'asset', fileName: REQUIRES, source: requiresFile() });
    },
  };
}
