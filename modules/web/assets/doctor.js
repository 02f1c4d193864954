// The Doctor tab: each check of this machine, the worst first, with its fix.

import { copy, line, make, onActions, onShown, reportingTo, withCode } from "./dom.js";
import { call } from "./server.js";

const GRADES = { failure: "Failure", warning: "Warning", pass: "Pass" };

export function mount(root) {
  const find = (selector) => root.querySelector(selector);
  const reported = reportingTo(find(".notice"));
  let answer;

  const examine = async () => {
    find(".system").textContent = "Starting each engine, to ask what it can do…";
    answer = call("POST", "doctor");
    const { system, checks } = (await answer).report;
    find(".system").textContent = system;
    const graded = Object.keys(GRADES).flatMap((grade) => checks.filter((c) => c.grade === grade));
    find(".checks").replaceChildren(...graded.map(row));
    find("[data-act=copy]").disabled = false;
  };
  const actions = { again: examine, copy: async (pressed) => copy(pressed, (await answer).text) };
  onActions(root, actions, reported);
  onShown(root, () => answer ?? reported(examine)());
}

function row({ name, grade, finding, fix }) {
  const element = line(name, withCode(finding), make("span", `badge ${grade}`, GRADES[grade]));
  if (fix) element.firstChild.append(make("span", "fix", withCode(fix)));
  return element;
}
