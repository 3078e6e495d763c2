// The records of a CSV or TSV file.
import type { SourceSpec } from '../../model/api/source.ts';
import { plural, quote } from '../../util/text.ts';
import { rejected, type Admit } from '../admit.ts';
import { columnKey } from '../draft.ts';
import { askSources } from '../sources/index.ts';
import { columnReader, fieldOfTitle, pathOfTitle } from './columns.ts';
import { parseTable, type HeaderScore, type Row } from './csv.ts';
import { LineError, type Entry } from './parsed.ts';

/** A header has a column for the name, under that title or the one that the Source maps to it. */
function headerScore(source: SourceSpec): HeaderScore {
  const mapped = new Set(source.fields?.name?.map(columnKey));
  return (cells) => {
    const fields = cells.map((cell) => (mapped.has(pathOfTitle(cell.trim())) ? 'name' : fieldOfTitle(cell)));
    return fields.includes('name') ? fields.filter(Boolean).length : 0;
  };
}

function refuseRepeatedColumns({ line, cells }: Row): void {
  const paths = cells.map((title) => title && pathOfTitle(title));
  paths.forEach((path, index) => {
    const first = paths.indexOf(path);
    if (!path || first === index) return;
    throw new LineError(
      line,
      `duplicate column ${quote(cells[index] ?? '')}: columns ${first + 1} and ${index + 1}`,
    );
  });
}

/** Why a row does not fit the header. Such a row is rejected without an id, which may be in the wrong column. */
function misfit(cells: string[], width: number): string | undefined {
  if (cells.length < width)
    return `has ${plural(cells.length, 'cell')} where the header has ${width}; is it cut short?`;
  const stray = cells.findIndex((cell, index) => cell && index >= width);
  if (stray < 0) return undefined;
  return `${quote(cells[stray] ?? '')} in column ${stray + 1} has no header; quote a cell that holds the separator`;
}

/** Undefined when the text has no header. */
export function tableEntries(text: string, source: SourceSpec, admit: Admit): Entry[] | undefined {
  const table = parseTable(text, headerScore(source));
  if (!table) return undefined;
  refuseRepeatedColumns(table.header);

  const titles = table.header.cells;
  const width = titles.findLastIndex(Boolean) + 1;
  const read = askSources((kind) => kind.fromTable?.(table.header, source)) ?? columnReader(titles);
  const isComment = ({ cells: [first = '', ...rest] }: Row): boolean =>
    first.startsWith('#') && (!rest.some(Boolean) || fieldOfTitle(titles[0] ?? '') === 'name');
  return table.rows
    .filter((row) => !isComment(row))
    .map(({ line, cells }) => ({
      line,
      judge: () => {
        const reason = misfit(cells, width);
        return reason === undefined ? admit(read(cells)) : rejected(reason);
      },
    }));
}
