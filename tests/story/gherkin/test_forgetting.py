"""The sentences that forget."""

FEATURE = """
Feature: F
  Background:
    Given ticket "k-1" was sent ask for reply
      | customer | email           |
      | k-1      | ada@example.org |

  Scenario: text
    When "k-1" is forgotten

  Scenario: an instance
    When ticket "k-1" is forgotten

  Scenario: nobody
    When "bob" is forgotten
"""


def test_text_or_an_instance_is_forgotten(run):
    outcomes = run(FEATURE, "-o", "bounda_domain=features.help_desk:HelpDesk")
    assert (outcomes["text"], outcomes["an instance"]) == ("passed", "passed")
    assert "the store holds no personal field of 'bob'" in outcomes["nobody"]
