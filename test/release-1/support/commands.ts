import { nodesync } from '../../support/cli.ts';

/** Runs commands, and notes each one's exit status and JSON under a title. Text for people is not noted. */
export function commandLog(env = {}) {
  const results = {};
  const start = async (title, args) => {
    const result = await nodesync(args, env);
    const json = args.includes('json') && result.stdout ? result.json : undefined;
    results[title] = { status: result.status, json };
    return json;
  };
  // A title is the command's first words, and then any remark in brackets.
  const words = (title) => title.replace(/ \(.*/, '').split(' ');
  return {
    results,
    json: (title, ...more) => start(title, [...words(title), ...more, '-o', 'json']),
    status: (title, ...more) => start(title, [...words(title), ...more]),
  };
}
