Feature: A customer can be forgotten
  Their tickets stay, for our statistics. Their e-mail address does not.

  Scenario: A customer asks us to erase their data
    Given ticket "k-1" was sent ask for reply
      | customer | email           |
      | ada      | ada@example.org |
    When "ada" is forgotten
    Then the query recipient for "k-1" returns
      | customer | email |
      | ada      |       |
