@deadlines
Feature: No ticket is forgotten
  A ticket that nobody touches for an hour stalls. The hour does not run while we wait for the customer.

  Background:
    Given the clock is at 2026-03-02T09:00:00Z
    And ticket "k-1" was sent open ticket
      | subject | The printer is on fire |

  Rule: A running ticket stalls after an hour

    Scenario: Nobody picks it up
      When 59 minutes pass
      Then ticket "k-1" records nothing
      When 1 minute passes
      Then ticket "k-1" records ticket stalled

    Scenario: A restart does not lose the deadline
      When the app restarts
      And 3 hours pass
      Then ticket "k-1" records ticket stalled at 2026-03-02T10:00:00Z

  Rule: A pause stops the hour, and a resume starts a new one

    Scenario: The customer answers the next day
      When ticket "k-1" is sent pause ticket
      Then ticket "k-1" records ticket paused
      When 1 day passes
      Then ticket "k-1" has state
        | status | paused |
      When ticket "k-1" is sent resume ticket
      Then ticket "k-1" records ticket resumed
        | stalls at | 2026-03-03T10:00:00Z |
      When 1 hour passes
      Then ticket "k-1" records ticket stalled
