<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="cufault {{ report.kind }}" tests="{{ report.results.len() + self.errors() }}" failures="{{ self.failures() }}" errors="{{ self.errors() }}" time="{{ self.seconds() }}">
{%- for suite in suites %}
  <testsuite name="{{ suite.name }}" tests="{{ suite.tests.len() }}" failures="{{ suite.count(Grade::Failed) }}" errors="0" skipped="{{ suite.count(Grade::Skipped) }}" time="{{ suite.seconds() }}">
  {%- for (row, grade) in suite.tests %}
    <testcase classname="{{ suite.name }}" name="{{ visible::line(row.test) }}" time="{{ self::time(row) }}">
    {%- match grade %}
    {%- when Grade::Failed %}
      <failure type="{{ row.word() }}" message="{{ row.finding() }}">{{ self::body(row) }}</failure>
    {%- when Grade::Skipped %}
      <skipped type="{{ row.word() }}" message="{{ row.finding() }}">{{ self::body(row) }}</skipped>
    {%- when Grade::Passed %}
      <system-out>{{ row.finding() }}
{{ self::body(row) }}</system-out>
    {%- endmatch %}
    </testcase>
  {%- endfor %}
  </testsuite>
{%- endfor %}
{%- if let Some(caveat) = report.caveat() %}
  <testsuite name="cufault" tests="1" failures="0" errors="1" skipped="0">
    <testcase classname="cufault" name="campaign">
      <error type="{{ report.state() }}" message="{{ caveat }}"/>
    </testcase>
  </testsuite>
{%- endif %}
</testsuites>

