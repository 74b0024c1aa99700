// The order of search results. Sphinx alone counts a word in any heading like one in the page's
// title, and puts every function whose name holds the word above both.
var Scorer = {
  objNameMatch: 11,
  objPartialMatch: 6,
  objPrio: { 0: 15, 1: 5, 2: -5 },
  objPrioDefault: 0,
  title: 15,
  partialTitle: 7,
  term: 5,
  partialTerm: 2,

  // A guide whose title has all the words comes first, and then such an example.
  score: ([page, title, anchor, , score]) => {
    if (anchor || page.startsWith("generated/reference/")) return score;
    const query = new URLSearchParams(location.search).get("q") ?? "";
    const stemmer = new Stemmer();
    const stems = (text) =>
      splitQuery(text.toLowerCase())
        .filter((word) => !stopwords.has(word))
        .map((word) => stemmer.stemWord(word));
    const [wanted, present] = [stems(query), stems(title)];
    if (!wanted.every((stem) => present.includes(stem))) return score;
    // Of two such titles, the one that starts with the words is more about them.
    return score + (page.startsWith("generated/") ? 15 : 30) + 5 * (present[0] === wanted[0]);
  },
};
