// Makes visible the characters that would otherwise hide, or reorder the text around them.

const HIDDEN = /([\p{Cc}\p{Cs}\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff])/gu;
const NAMED = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

function spell(character) {
  const hex = character.charCodeAt(0).toString(16);
  return NAMED[character] ?? (hex.length > 2 ? `\\u${hex.padStart(4, "0")}` : `\\x${hex.padStart(2, "0")}`);
}

export const escaped = (text) => text.replace(HIDDEN, spell);

/** Strings and elements. An escape is marked, to tell it from a backslash that was typed. */
export function visible(text) {
  const parts = text.split(HIDDEN);
  if (parts.length > 2000) return [escaped(text)];
  return parts.map((part, index) => {
    if (index % 2 === 0) return part;
    const mark = document.createElement("span");
    mark.className = "control";
    mark.textContent = spell(part);
    return mark;
  });
}

/** Children for `h` that keep their line breaks. */
export const lines = (text) => text.split("\n").map((line, index) => [index > 0 && new Text("\n"), line]);

export const clip = (text, most) => (text.length > most ? `${text.slice(0, most - 1).replace(/\p{Cs}$/u, "")}…` : text);

/** The line that says what was raised. It follows the frames in Python, and comes before them in JavaScript. */
export function headline(message = "") {
  const all = message.trim().replace(/^ +\| ?/gm, "").split("\n");
  const lastFrame = all.findLastIndex((line) => line.startsWith('  File "'));
  const said = all.slice(lastFrame + 1).filter((line) => /^\S/.test(line)).map((line) => line.trimEnd());
  return said[0]?.endsWith(":") ? said.slice(0, 2).join(" ") : (said[0] ?? all[0]);
}

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
