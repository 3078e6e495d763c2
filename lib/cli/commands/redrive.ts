import { Command, Option } from 'commander';
import { settleDeadLetters, takeDeadLetters, type DeadLetter } from '../../aws/dead-letters.ts';
import { redactMessage } from '../../inventory/redact.ts';
import { isoTime } from '../../util/duration.ts';
import { InputError } from '../../util/problem.ts';
import { plural, printable, quote } from '../../util/text.ts';
import { findDeployment } from '../deployment.ts';
import * as option from '../options.ts';
import { paint, print, printJson } from '../output/terminal.ts';

type Options = option.Options & { send?: boolean; discard?: boolean; limit: number };

const NO_REASON = "every delivery failed; the ingest function's log has the cause under this id";

async function redrive(ids: string[], options: Options): Promise<void> {
  const deployment = await findDeployment(options);
  const config = options.send ? await deployment.rules.current() : undefined;
  const all = await takeDeadLetters(deployment, options.limit);
  const isChosen = ({ message }: DeadLetter): boolean => ids.length === 0 || ids.includes(message.id);
  const chosen = all.filter(isChosen);
  const missing = ids.find((id) => !all.some(({ message }) => message.id === id));
  const isActing = missing === undefined && (options.send ?? options.discard);
  await settleDeadLetters(
    deployment,
    isActing ? all.filter((letter) => !isChosen(letter)) : all,
    'give back',
  );
  if (missing !== undefined) throw new InputError(`no set-aside message has the id ${quote(missing)}`);

  // Each keeps its first send time, so an old event cannot overtake a newer one.
  if (config)
    await deployment.queues.sendEvents(
      chosen.map(({ message }) => redactMessage({ ...message, reason: undefined }, config)),
    );
  if (isActing) await settleDeadLetters(deployment, chosen, 'delete');

  const messages = chosen.map(({ message }) => {
    const { reason = NO_REASON, body } = redactMessage(message, { sources: [] });
    return { id: message.id, sentAt: isoTime(message.sentAt), reason, body };
  });
  const [sent, discarded] = [options.send, options.discard].map((flag) => (flag ? messages.length : 0));
  if (options.output === 'json') return printJson({ messages, sent, discarded });
  for (const { id, sentAt, reason, body } of messages) {
    print(
      `${paint('bold', printable(id))}  ${sentAt}`,
      `  ${printable(reason)}`,
      paint('dim', `  ${printable(body.slice(0, 300))}${body.length > 300 ? '…' : ''}`),
    );
  }
  const count = plural(messages.length, 'message');
  if (isActing) print(options.send ? `Sent ${count} again.` : `Discarded ${count}.`);
  else
    print(
      `${count} set aside.${messages.length > 0 ? ' --send sends them again, and --discard drops them.' : ''}`,
    );
}

export const command = new Command('redrive')
  .summary('list set-aside messages, and send them again')
  .description('Lists the messages that were set aside, each with its reason.')
  .argument('[ids...]', 'only these messages')
  .option('--send', 'send them to the event queue again')
  .addOption(new Option('--discard', 'delete them for good').conflicts('send'))
  .option('--limit <n>', 'the most messages to take in one run', option.wholeNumber, 1000)
  .addOption(option.stack())
  .addOption(option.output())
  .addHelpText('after', option.examples('redrive', 'redrive --send'))
  .action(redrive);
