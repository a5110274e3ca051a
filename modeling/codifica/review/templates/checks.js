// The edit checks, as registry/checks.py has them, over the same tables.
const isAmong = (code, listed) =>
  listed.trim().split(/\s+/).some((range) => {
    const [low, high = low] = range.split("-");
    return low <= code.slice(0, low.length) && code.slice(0, low.length) <= high;
  });
const isMalignant = (morphology) => !"01".includes(morphology[5]);
const isReportable = ({ morphology, topography }) => isMalignant(morphology) || isAmong(topography, registry.nervous_system);
// A mention's code as a tumour has it.
const recorded = (code) => code && code.slice(0, 5) + ("69".includes(code[5]) ? "3" : code[5]);

function sexIn(columns) {
  const heading = Object.keys(columns ?? {}).find((name) => wordsOf(name).some((word) => registry.sexColumns.includes(word)));
  return heading && new Map(Object.entries(registry.sexes)).get(wordsOf(String(columns[heading])).join(" "));
}

// Each check, and whether it fails.
function editChecks({ morphology, topography, tnm }, sex) {
  const { checks } = registry;
  const other = { male: "female", female: "male" }[sex];
  const against = checks.stages_against[morphology[5]];
  const lacksEpithelium = isAmong(morphology, checks.common_carcinomas) && isAmong(topography, checks.without_epithelium);
  const isElsewhere = Object.entries(checks.only_at).some(([types, at]) => isAmong(morphology, types) && !isAmong(topography, at));
  return {
    "the morphology is unusual at this site": isMalignant(morphology) && (lacksEpithelium || isElsewhere),
    "this site has no in-situ tumours": morphology[5] === "2" && isAmong(topography, checks.never_in_situ),
    "the behaviour does not fit the stage": Boolean(against) && new RegExp(against).test(tnm ?? ""),
    "the site does not fit the patient's sex": Boolean(other) && isAmong(topography, checks[`${other}_sites`]),
    "the morphology does not fit the patient's sex": Boolean(other) && isAmong(morphology, checks[`${other}_types`]),
  };
}
