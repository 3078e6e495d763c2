import * as z from 'zod';

/**
 * An object that keeps the fields it does not know, so that an older release which rewrites a value does not
 * erase what a newer one added. Its type shows only the known fields.
 */
export const openObject = <Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape> =>
  z.looseObject(shape);

/** One of these values, or any other that a newer release has added. */
export const openEnum = <Value extends string>(): z.ZodType<Value> =>
  z.string() as z.ZodType as z.ZodType<Value>;
