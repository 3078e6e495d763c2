import { expect, it, onTestFinished, vi } from 'vitest';
import { howFar, progress } from '../../lib/cli/output/terminal.ts';

it('draws a bar only on a terminal', () => {
  expect([howFar(1, 4, { isTTY: true }), howFar(1, 4, {})]).toEqual(['[#####---------------] 1/4', '1/4']);
});

it('gives a log a plain line now and then, and never the same one twice', () => {
  const lines = [];
  let seconds = Math.ceil(process.uptime()) + 60;
  vi.spyOn(process, 'uptime').mockImplementation(() => seconds);
  vi.spyOn(process, 'stderr', 'get').mockReturnValue({ write: (line) => lines.push(line) });
  onTestFinished(() => void vi.restoreAllMocks());
  for (const done of [1, 2, 1, 2, 3]) {
    progress('drained', done, 4);
    seconds += 5;
  }
  expect(lines).toEqual(['1/4 drained\n', '3/4 drained\n']);
});
