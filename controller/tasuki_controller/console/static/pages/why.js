// Why something is not moving.

import { rpc } from "../lib/rpc.js";
import { findings } from "../ui/findings.js";
import { card, empty, heading, mono } from "../ui/parts.js";

export async function why({ target = "" }) {
  let answer;
  try {
    answer = findings((await rpc("Explain", { target })).findings);
  } catch (error) {
    if (error.code !== "target.not_found") throw error;
    answer = empty("Nothing has that name", error.message, "search");
  }
  const about = "Each reason is about the target, or about something that the one before it waits for.";
  return { title: "Why", body: [heading(["Why ", mono(target)], { about }), card("", answer)] };
}
