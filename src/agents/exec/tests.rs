use serde_json::json;

use crate::agents::Ending;
use crate::agents::tests::{failed, judge, line};
use crate::config::tests::{assert_refused, merged, with_runner};
use crate::core::Verdict;

#[test]
fn a_program_gets_its_own_arguments_and_no_others() {
    let keys = json!({"executor": "exec", "argv": ["~/ask", "-v"], "allowedTools": [], "sandbox": null});
    let line = line(keys.clone(), false);
    assert_eq!((line.program.to_str(), line.args), (Some("/home/u/ask"), vec!["-v".to_owned()]));
    for other in [json!({"model": "big"}), json!({"allowedTools": ["Read"]}), json!({"networkAccess": false})]
    {
        assert_refused(with_runner(merged(keys.clone(), other)), "means nothing to exec");
    }
    assert_refused(with_runner(json!({"argv": ["ask"]})), r#"argv: needs "executor": "exec""#);
}

#[test]
fn only_the_exit_code_says_that_the_output_is_an_answer() {
    let report = |code| judge("exec", b"text", &Ending::Exited { code }, "why").0;
    assert_eq!([0, 1].map(|code| report(code).verdict), [Verdict::Answered, failed("exit 1: why")]);
    assert_eq!([0, 1, 75].map(|code| report(code).worked), [true, true, false]);
}
