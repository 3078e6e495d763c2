// Builds everything into dist/, or only the parts that are named: `build.ts cli`.
import { memoize } from 'es-toolkit';
import { build, transform, type BuildOptions, type Plugin } from 'esbuild';
import { mkdir, readFile, readdir, rm, writeFile } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';

// Bundled CommonJS packages call require(), which an ES module lacks.
const REQUIRE = `import { createRequire as makeRequire } from 'node:module'; const require = makeRequire(import.meta.url);`;

/** We use the client library's kubeconfig reader alone, but it imports the whole generated client. */
const withoutGeneratedClient: Plugin = {
  name: 'without-generated-client',
  setup(plugin) {
    plugin.onResolve({ filter: /^(node-fetch|\.\/gen\/index\.js)$/ }, ({ importer, path }) =>
      /client-node.dist.config\.js$/.test(importer) ? { path, namespace: 'unused' } : undefined,
    );
    plugin.onLoad({ filter: /./, namespace: 'unused' }, () => ({
      contents: 'export let Headers, createConfiguration, ServerConfiguration;',
    }));
  },
};

const minified = memoize(async (path: string) => ({
  contents: (await transform(await readFile(path, 'utf8'), { minifyIdentifiers: true })).code,
}));

/** Only our own names are of use in a stack trace, so a function's libraries lose theirs. */
const smallLibraries: Plugin = {
  name: 'small-libraries',
  setup(plugin) {
    plugin.onLoad({ filter: /node_modules[\\/].*\.[cm]?js$/ }, ({ path }) =>
      // Thousands of the SDK's files define one operation each. They have no names to lose, and few are kept.
      /dist-es[\\/](commands|pagination|waiters)[\\/]/.test(path) ? undefined : minified(path),
    );
  },
};

const common: BuildOptions = {
  plugins: [withoutGeneratedClient],
  bundle: true,
  platform: 'node',
  target: 'node20',
  format: 'esm',
  mainFields: ['module', 'main'],
  outExtension: { '.js': '.mjs' },
  banner: { js: REQUIRE },
  // Names stay, so that a stack trace can be read. `keepNames` would cost a call for every closure made.
  minifyWhitespace: true,
  minifySyntax: true,
  logLevel: 'warning',
};

const emitted = new Set<string>();

/** Leaves a file that is up to date alone, so that a build does not disturb a `dev` or a test that is running. */
async function emit(path: string, text: string): Promise<void> {
  emitted.add(resolve(path));
  if ((await readFile(path, 'utf8').catch(() => undefined)) === text) return;
  await mkdir(dirname(path), { recursive: true });
  await writeFile(path, text, { mode: text.startsWith('#!') ? 0o755 : 0o644 });
}

async function bundle(options: BuildOptions): Promise<void> {
  const { outputFiles } = await build({ ...options, write: false });
  for (const { path, text } of outputFiles) await emit(path, text);
}

async function removeStale(): Promise<void> {
  for (const entry of await readdir('dist', { recursive: true, withFileTypes: true })) {
    const path = join(entry.parentPath, entry.name);
    if (entry.isFile() && !emitted.has(resolve(path))) await rm(path);
  }
}

/** dynalite requires its actions by computed names, which a bundle can only find with their extension. */
const dynaliteActions: Plugin = {
  name: 'dynalite-actions',
  setup(bundler) {
    bundler.onLoad({ filter: /[\\/]dynalite[\\/]index\.js$/ }, async ({ path }) => ({
      contents: (await readFile(path, 'utf8')).replaceAll("/' + action)", "/' + action + '.js')"),
    }));
  },
};

/**
 * An inventory source's client, EKS's and the workbook reader are loaded with `import()`, which keeps them out of the CLI's
 * start. In a function that would defeat tree shaking, so the import is made static. Only the sweep gets a source's `pull.ts`.
 */
const staticClients = (isSweep: boolean): Plugin => ({
  name: 'static-clients',
  setup(plugin) {
    const filter = /(sources[\\/]\w+[\\/]index|files[\\/]read|clusters[\\/]credentials)\.ts$/;
    plugin.onLoad({ filter }, async ({ path }) => {
      const imports = new Set<string>();
      const text = (await readFile(path, 'utf8')).replace(/import\('\.\/(\w+)\.ts'\)/g, (_, name: string) => {
        if (name === 'pull' && !isSweep) return `Promise.reject(new Error('only the sweep lists sources'))`;
        imports.add(`import * as ${name}Module from './${name}.ts';`);
        return `Promise.resolve(${name}Module)`;
      });
      return { contents: [...imports, text].join(''), loader: 'ts' };
    });
  },
});

/** Lambda gives a function its credentials in the environment, so the SDK's search for others can go. */
const lambdaCredentials: Plugin = {
  name: 'lambda-credentials',
  setup(plugin) {
    plugin.onLoad({ filter: /credential-provider-node[\\/]dist-es[\\/]index\.js$/ }, () => ({
      contents: `export { fromEnv as defaultProvider } from '@aws-sdk/credential-provider-env';`,
    }));
  },
};

async function functions(): Promise<void> {
  const names = (await readdir('functions')).map((file) => basename(file, '.ts'));
  const bundleThose = (isSweep: boolean): Promise<void> =>
    bundle({
      ...common,
      entryPoints: names
        .filter((name) => (name === 'sweep') === isSweep)
        .map((name) => ({ in: `functions/${name}.ts`, out: `${name}/index` })),
      outdir: 'dist/functions',
      plugins: [withoutGeneratedClient, lambdaCredentials, smallLibraries, staticClients(isSweep)],
    });
  await Promise.all([true, false].map(bundleThose));
}

/** Split, so that each command loads only what it uses. */
async function cli(): Promise<void> {
  await bundle({
    ...common,
    entryPoints: { nodesync: 'lib/cli/main.ts' },
    outdir: 'dist/cli',
    splitting: true,
    // dynalite loads a native store that `dev` never uses, since its table is in memory.
    alias: { level: 'memory-level' },
    plugins: [withoutGeneratedClient, dynaliteActions],
  });
}

/** CommonJS, which is what `cdk init` makes, and which an ES module can import too. */
async function construct(): Promise<void> {
  await bundle({
    ...common,
    entryPoints: ['infra/index.ts'],
    outfile: 'dist/index.cjs',
    format: 'cjs',
    banner: { js: `'use strict'; const moduleUrl = require('node:url').pathToFileURL(__filename);` },
    define: { 'import.meta.url': 'moduleUrl' },
    external: ['aws-cdk-lib', 'constructs'],
    minifyWhitespace: false,
    minifySyntax: false,
  });
}

/** Only the public files, one by one: a whole type check would take ten times as long as the build. */
async function types(): Promise<void> {
  const { default: ts } = await import('typescript');
  await emit('dist/types/package.json', '{ "type": "commonjs" }\n');
  for (const name of ['index', 'nodesync', 'props']) {
    const { outputText } = ts.transpileDeclaration(await readFile(`infra/${name}.ts`, 'utf8'), {});
    await emit(`dist/types/${name}.d.ts`, outputText.replaceAll(".ts';", ".js';"));
  }
}

const PARTS = new Map(Object.entries({ functions, cli, construct, types }));
const asked = process.argv.length > 2 ? process.argv.slice(2) : [...PARTS.keys()];
const steps = asked.map((name) => {
  const step = PARTS.get(name);
  if (!step) throw new Error(`cannot build "${name}"; the parts are ${[...PARTS.keys()].join(', ')}`);
  return step;
});

await Promise.all(steps.map((step) => step()));
if (steps.length === PARTS.size) await removeStale();
